"""Pictures and GIFs, drawn without a display."""
