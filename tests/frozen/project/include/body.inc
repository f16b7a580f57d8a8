x[N * STEP] = x[0] * a + bias;
