"""What users pass in: outcomes, tables and tensors."""
