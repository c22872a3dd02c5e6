"""What every area needs: tables, errors, results and their rendering, model files and the parallel map."""
