package source

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestASurveyBindsAsBindDoes(t *testing.T) {
	f := newFixture(t, "CREATE VIEW v AS SELECT 1 AS id")
	defs := []config.Definition{f.definition("t1*", "glob:{id}"), f.definition("t0", "twice:{id}"), f.definition("t0", "unfit:{nothing}")}
	for i := range surveyAbove + 1 {
		f.Run(t, fmt.Sprintf("CREATE TABLE t%d (id CHAR(%d) PRIMARY KEY, c%[1]d INT UNIQUE)", i, i+1))
		defs = append(defs, f.definition(fmt.Sprint("t", i), "k:{id}"))
	}
	for table, together := range map[string]int{"t1": surveyAbove + 1, "missing": 0, "v": 0} {
		defs := append(defs, f.definition(table, "k:{id}"))
		survey := f.source.Survey(t.Context(), defs)
		if len(survey.tables) != together {
			t.Errorf("with %s, %d tables were described together", table, len(survey.tables))
		}
		for _, def := range defs {
			got, err := survey.Bind(t.Context(), def)
			want, fault := f.source.Bind(t.Context(), def)
			if fault != nil {
				wantUnusable(t, err, fault.Error())
				continue
			}
			if testserver.Must(t, err); !reflect.DeepEqual(got.Tables, want.Tables) {
				t.Errorf("%s was described as %+v, want %+v", def.Table, got.Tables[0], want.Tables[0])
			}
		}
	}
}
