tools:
  - type: builtin
    description: {name: calculator}
    behavior: {outputPath: value}
