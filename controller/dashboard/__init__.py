"""A local web page over a trial log. It only reads the log, and never opens a serial port."""
