"""Which samples belong to one patient, judged by how their names, columns and pictures behave."""
