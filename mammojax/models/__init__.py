"""From a config's entry to a saved model: its recipe, inputs, storage and inspection."""
