"""Export and import: of a whole namespace, or of a slot's vectors."""
