package schema

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTablePatternMatch(t *testing.T) {
	for _, c := range []struct {
		pattern  TablePattern
		table    TableName
		foldCase bool
		want     bool
	}{
		{TablePattern{"shop", "users"}, TableName{"shop", "users"}, false, true},
		{TablePattern{"shop", "users"}, TableName{"shop", "users_old"}, false, false},
		{TablePattern{"shop", "users"}, TableName{"other", "users"}, false, false},
		{TablePattern{"shop", "users"}, TableName{"Shop", "USERS"}, false, false},
		{TablePattern{"shop", "users"}, TableName{"Shop", "USERS"}, true, true},
		{TablePattern{"shop_*", "orders_*"}, TableName{"shop_2", "orders_"}, false, true},
		{TablePattern{"shop", "orders_*"}, TableName{"shop", "ordersX1"}, false, false},
		{TablePattern{"shop", "ab*ba"}, TableName{"shop", "aba"}, false, false},
		{TablePattern{"shop", `a[b]?\*`}, TableName{"shop", `a[b]?\/c`}, false, true},
	} {
		if got := c.pattern.Match(c.table, c.foldCase); got != c.want {
			t.Errorf("%v matches %v (foldCase %v) = %v", c.pattern, c.table, c.foldCase, got)
		}
	}
	if (TablePattern{"a", "b"}).IsGlob() || !(TablePattern{"a*", "b"}).IsGlob() || !(TablePattern{"a", "*"}).IsGlob() {
		t.Error("IsGlob does not follow the stars")
	}
}

func TestTablePatternAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab*]{0,6}`).Draw(t, "pattern")
		oracle := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$")
		for _, name := range rapid.SliceOfN(rapid.StringMatching(`[ab]{0,6}`), 10, 10).Draw(t, "names") {
			if got := (TablePattern{DB: pattern}).MatchDB(name, false); got != oracle.MatchString(name) {
				t.Fatalf("%q matches %q = %v", pattern, name, got)
			}
		}
	})
}
