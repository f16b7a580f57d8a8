// An initialiser keeps the launch in the library, with no need of the binding's headers.
void launch(int* out);

int* volatile output = nullptr;
static bool launched = output && (launch(output), true);
