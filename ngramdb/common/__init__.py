"""What every part needs: errors, array types, result rows, output files and progress."""
