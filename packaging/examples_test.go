package packaging

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
)

// configMaps parses every document of a file, and returns the configurations that are in them.
func configMaps(t *testing.T, path string) (configs []string) {
	file, err := os.Open(path)
	testserver.Must(t, err)
	defer file.Close()
	for decoder := yaml.NewDecoder(file); ; {
		var document struct{ Data map[string]string }
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return configs
		}
		testserver.Must(t, err)
		if text, ok := document.Data["cachesync.yaml"]; ok {
			configs = append(configs, text)
		}
	}
}

func TestExampleConfigurationsAreValid(t *testing.T) {
	for name, value := range map[string]string{
		"MYSQL_DSN": "app:secret@tcp(db:3306)/shop", "MYSQL_PASSWORD": "secret", "REDIS_URL": "redis://redis:6379",
		"GATEWAY_PASSWORD": "secret", "POD_NAME": "cachesync-0", "POD_NAMESPACE": "default",
	} {
		t.Setenv(name, value)
	}
	for _, path := range []string{"cachesync.yaml", "compose/cachesync.yaml"} {
		c, err := config.Load(path, config.UseAll)
		testserver.Must(t, err)
		if c.Console.Password == "" && !strings.HasPrefix(c.Listen, "127.") {
			t.Errorf("the console of %s is shut, for lack of a password", path)
		}
	}
	configs := configMaps(t, "kubernetes.yaml")
	if len(configs) != 1 {
		t.Fatalf("kubernetes.yaml has %d configurations", len(configs))
	}
	_, err := config.Parse([]byte(configs[0]), config.UseAll)
	testserver.Must(t, err)
}
