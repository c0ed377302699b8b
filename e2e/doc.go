// Package e2e holds the scenarios that run the real binary against real servers. They are written on e2e/harness.
package e2e
