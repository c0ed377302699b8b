package cdc

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/cachesync/cachesync/internal/source"
)

// gtid names a transaction. It is zero for one that has no GTID.
type gtid struct {
	server uuid.UUID
	tag    string
	number int64

	mariaDB mysql.MariadbGTID
}

func (g gtid) String() string {
	switch {
	case g.mariaDB.SequenceNumber != 0:
		return g.mariaDB.String()
	case g.number == 0:
		return ""
	case g.tag != "":
		return g.server.String() + ":" + g.tag + ":" + strconv.FormatInt(g.number, 10)
	}
	return g.server.String() + ":" + strconv.FormatInt(g.number, 10)
}

// gtidRun is consecutive transactions of one MySQL server.
type gtidRun struct {
	first gtid
	last  int64
}

// gtidSet is the transactions that capture has read. Most additions only extend a run.
type gtidSet struct {
	mysql   mysql.GTIDSet // without the runs; nil on MariaDB
	runs    []gtidRun
	domains map[uint32]mysql.MariadbGTID // MariaDB's last transaction in each
}

func parseGTIDSet(server source.Server, text string) (*gtidSet, error) {
	if !server.MariaDB {
		set, err := mysql.ParseMysqlGTIDSet(text)
		return &gtidSet{mysql: set}, err
	}
	s := &gtidSet{domains: map[uint32]mysql.MariadbGTID{}}
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r <= ' ' }) {
		last, err := mysql.ParseMariadbGTID(part)
		if err != nil {
			return nil, err
		}
		s.domains[last.DomainID] = *last
	}
	return s, nil
}

func (s *gtidSet) add(g gtid) {
	switch n := len(s.runs) - 1; {
	case g.mariaDB.SequenceNumber != 0:
		s.domains[g.mariaDB.DomainID] = g.mariaDB
	case g.number == 0:
	case n >= 0 && s.runs[n].last+1 == g.number && s.runs[n].first.server == g.server && s.runs[n].first.tag == g.tag:
		s.runs[n].last++
	default:
		s.runs = append(s.runs, gtidRun{g, g.number})
	}
}

// takeRecent returns the MySQL transactions added since it was last called.
func (s *gtidSet) takeRecent() (string, error) {
	if len(s.runs) == 0 {
		return "", nil
	}
	parts := make([]string, len(s.runs))
	for i, run := range s.runs {
		parts[i] = run.first.String() + "-" + strconv.FormatInt(run.last, 10)
	}
	recent := strings.Join(parts, ",")
	s.runs = s.runs[:0]
	return recent, s.mysql.Update(recent)
}

// String returns the set as of the last takeRecent.
func (s *gtidSet) String() string {
	if s.mysql != nil {
		return s.mysql.String()
	}
	var parts []string
	for _, domain := range slices.Sorted(maps.Keys(s.domains)) {
		parts = append(parts, gtid{mariaDB: s.domains[domain]}.String())
	}
	return strings.Join(parts, ",")
}

// Executed reports whether a server can resume after a set of GTIDs, having executed them all.
func Executed(present source.Sample, gtids string) (bool, error) {
	want, err := parseGTIDSet(present.Server, gtids)
	if err != nil {
		return false, fmt.Errorf("%q is not a set of GTIDs of this kind of server: %w", gtids, err)
	}
	have, err := parseGTIDSet(present.Server, present.GTID)
	if err != nil || want.String() == "" {
		return false, err
	}
	if want.mysql != nil {
		return present.Server.GTIDs && have.mysql.Contain(want.mysql), nil
	}
	// A number that another server gave to another transaction is refused when the binlog is asked for.
	for domain, last := range want.domains {
		if have.domains[domain].SequenceNumber < last.SequenceNumber {
			return false, nil
		}
	}
	return true, nil
}
