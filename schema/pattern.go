package schema

import "strings"

// TablePattern names one table, or the shards of one. In either part, * stands
// for any run of characters; every other character stands for itself.
type TablePattern struct {
	DB   string `json:"db"`
	Name string `json:"name"`
}

func (p TablePattern) String() string { return p.DB + "." + p.Name }

// IsGlob reports whether the pattern can match more than one table.
func (p TablePattern) IsGlob() bool { return strings.Contains(p.DB+p.Name, "*") }

// Match reports whether the pattern covers a table. foldCase is for servers
// whose lower_case_table_names is not 0.
func (p TablePattern) Match(table TableName, foldCase bool) bool {
	return p.MatchDB(table.DB, foldCase) && matchGlob(p.Name, table.Name, foldCase)
}

// MatchDB reports whether the pattern can cover a table in the database.
func (p TablePattern) MatchDB(db string, foldCase bool) bool { return matchGlob(p.DB, db, foldCase) }

// MatchKey reports whether a key fits a pattern that Template.Append has rendered.
func MatchKey(pattern, key string) bool { return matchGlob(pattern, key, false) }

// matchGlob is not path.Match, for which slashes, brackets and backslashes in a name have meanings.
func matchGlob(pattern, name string, foldCase bool) bool {
	if foldCase {
		pattern, name = strings.ToLower(pattern), strings.ToLower(name)
	}
	head, pattern, starred := strings.Cut(pattern, "*")
	name, ok := strings.CutPrefix(name, head)
	if !starred {
		return ok && name == ""
	}
	for ok {
		if head, pattern, starred = strings.Cut(pattern, "*"); !starred {
			return strings.HasSuffix(name, head)
		}
		_, name, ok = strings.Cut(name, head)
	}
	return false
}
