"""Tables: cells, the roles of columns, and features."""
