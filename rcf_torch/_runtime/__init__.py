"""What every part needs from the machine: the kernels, operators, memory, threads and errors."""
