// Package packaging holds what releases are made of, examples of deployments, and their tests.
package packaging
