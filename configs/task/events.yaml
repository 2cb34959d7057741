target_names: [onomatopoeia]
generated_size: 4000
words: typical  # the default of data.words
