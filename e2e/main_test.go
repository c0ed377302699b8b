package e2e

import (
	"testing"

	"github.com/cachesync/cachesync/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }
