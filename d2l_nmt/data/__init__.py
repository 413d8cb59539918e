"""From files to pairs, tokens, ids and batches."""
