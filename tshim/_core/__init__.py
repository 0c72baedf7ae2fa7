"""What a tensor is: dtype, device, geometry and storage. Nothing here runs an operator."""
