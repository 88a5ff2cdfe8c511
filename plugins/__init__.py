"""The built-in components. They are found by entry point, exactly as any other plugin is."""
