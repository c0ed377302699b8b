package buffer

import (
	"testing"

	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestTheGrantsThatDoctorPrintsAreEnough(t *testing.T) {
	f := setUp(t, "DO 0", itemCache, func(f *fixture) {
		user := f.Config.Name
		f.db.Run(t, shop+"; CREATE USER "+user+" IDENTIFIED BY 'x'; GRANT SELECT ON "+f.db.Name+".* TO "+user)
		f.Config.MySQL.Driver.User, f.Config.MySQL.Driver.Passwd = user, "x"
		for _, want := range []int{2, 0} {
			src, err := source.Open(f.Config.MySQL)
			testserver.Must(t, err)
			findings, err := src.InspectWriting(t.Context(), f.Config.Caches)
			if _ = src.Close(); err != nil || len(findings) != want {
				t.Fatalf("found %v and %v, want %d findings", findings, err, want)
			}
			for _, finding := range findings {
				f.db.Run(t, finding.Fix)
			}
		}
	})
	f.want("@a HINCRBY item:1 stock 1", "1", "DEL item:2", "1", "SET item:3 {}", "0")
	f.wantFlushed(allItems, "1:a:1 3:0")
}
