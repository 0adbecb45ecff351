description: Tell Sprott's 19 chaotic systems apart, with 8 tanh nodes and 5 Bessel filters
experiment: reservoir-classify
bench: {base: reservoir-tanh, reservoir: {nodes: 8}}
data: {source: sprott, references: 100, tests: 1000}
filters: {count: 5}
classifier: {distance: whitened}
