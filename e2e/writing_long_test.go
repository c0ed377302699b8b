//go:build long

package e2e

import "testing"

func TestIncrementsAreExactThroughManyFaults(t *testing.T) { incrementThroughFaults(t, 20) }

func TestWritingIsLinearizableForLong(t *testing.T) { checkLinearizable(t, "behind", 100_000) }
