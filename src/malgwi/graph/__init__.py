"""Graph compilation: from word graphs of grammars and n-grams to flat decoding graphs."""
