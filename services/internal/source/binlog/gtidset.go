package binlog

import (
	"fmt"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// GTIDSet is a set of GTIDs to which the next in a run is cheap to add.
type GTIDSet struct {
	set gomysql.MysqlGTIDSet
	// The run from first to last.Number is not yet in set.
	first int64
	last  GTID
}

// NewGTIDSet returns an empty set.
func NewGTIDSet() *GTIDSet { return &GTIDSet{set: gomysql.NewMysqlGTIDSet()} }

// ParseGTIDSet reads a set as MySQL prints it.
func ParseGTIDSet(text string) (*GTIDSet, error) {
	s := NewGTIDSet()
	if err := s.set.Update(text); err != nil {
		return nil, fmt.Errorf("read the GTID set %q: %w", text, err)
	}
	return s, nil
}

// PreviousGTIDs reads the event that lists the GTIDs of all earlier files.
func PreviousGTIDs(e *Event) (*GTIDSet, error) {
	set, err := gomysql.DecodeMysqlGTIDSet(e.Body)
	if err != nil {
		return nil, fmt.Errorf("read the GTIDs of earlier files: %w", err)
	}
	return &GTIDSet{set: *set}, nil
}

// Add adds a GTID, unless it is anonymous.
func (s *GTIDSet) Add(g GTID) {
	if g.Number <= 0 {
		return
	}
	if s.first == 0 || g.Number != s.last.Number+1 || g.Server != s.last.Server || g.Tag != s.last.Tag {
		s.settle()
		s.first = g.Number
	}
	s.last = g
}

func (s *GTIDSet) settle() {
	if s.first == 0 {
		return
	}
	tags, tag := s.set[s.last.Server], gomysql.NewTag(s.last.Tag)
	if tags == nil {
		tags = map[gomysql.Tag]gomysql.IntervalSlice{}
		s.set[s.last.Server] = tags
	}
	tags[tag] = append(tags[tag], gomysql.Interval{Start: s.first, Stop: s.last.Number + 1}).Normalize()
	s.first = 0
}

// Contains reports whether s has every GTID of other.
func (s *GTIDSet) Contains(other *GTIDSet) bool {
	s.settle()
	other.settle()
	return s.set.Contain(&other.set)
}

func (s *GTIDSet) String() string {
	s.settle()
	return s.set.String()
}
