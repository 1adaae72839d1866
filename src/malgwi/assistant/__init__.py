"""Wake word, command and dialog as one state machine."""
