"""Works out which commands a shell script would start, without starting any."""
