"""Talk to the board: framing, the serial link, the motor guard and the virtual board."""
