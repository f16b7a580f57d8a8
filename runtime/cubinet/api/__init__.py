"""The objects that an application uses, and the look-up that finds a variant's image. `cubinet` exports them."""
