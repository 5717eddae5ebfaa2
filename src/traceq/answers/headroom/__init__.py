"""How far each group of launches is from what the GPU allows."""
