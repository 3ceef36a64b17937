"""Raw values and columns to text, numbers, labels and times."""
