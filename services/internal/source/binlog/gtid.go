package binlog

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// GTID names a transaction. Number is zero where the server assigns none.
type GTID struct {
	// Server and Tag are MySQL's.
	Server [16]byte
	Tag    string
	Number uint64
	// Domain and ServerID are MariaDB's.
	Domain, ServerID uint32
	MariaDB          bool
}

// ParseGTID reads one GTID, as either kind of server prints it.
func ParseGTID(text string) (GTID, error) {
	s, err := ParseGTIDSet(text)
	if err != nil {
		return GTID{}, err
	}
	if len(s.origins) == 1 && len(s.origins[0].runs) == 1 && !strings.Contains(text, ",") {
		g, only := s.origins[0].name, s.origins[0].runs[0]
		if g.Number = only.last; g.MariaDB || only.first == only.last {
			return g, nil
		}
	}
	return GTID{}, fmt.Errorf("%.200q is not a single GTID", text)
}

// Anonymous reports whether the server gave the transaction no GTID.
func (g GTID) Anonymous() bool { return g.Number == 0 }

// String returns the GTID as its server prints it, or nothing if there is none.
func (g GTID) String() string {
	if g.Anonymous() {
		return ""
	}
	return string(g.appendText(make([]byte, 0, 96)))
}

func (g *GTID) appendText(b []byte) []byte {
	if g.MariaDB {
		b = append(strconv.AppendUint(b, uint64(g.Domain), 10), '-')
		b = append(strconv.AppendUint(b, uint64(g.ServerID), 10), '-')
	} else {
		b = append(g.appendTag(g.appendServer(b)), ':')
	}
	return strconv.AppendUint(b, g.Number, 10)
}

func (g *GTID) appendServer(b []byte) []byte {
	b = hex.AppendEncode(b, g.Server[:4])
	for _, group := range [...][]byte{g.Server[4:6], g.Server[6:8], g.Server[8:10], g.Server[10:]} {
		b = hex.AppendEncode(append(b, '-'), group)
	}
	return b
}

func (g *GTID) appendTag(b []byte) []byte {
	if g.Tag == "" {
		return b
	}
	return append(append(b, ':'), g.Tag...)
}

// possible reports whether a server could have assigned g.
func (g *GTID) possible() bool {
	const longestTag = 32
	for i, c := range []byte(g.Tag) {
		if c != '_' && (c < 'a' || c > 'z') && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return len(g.Tag) <= longestTag && (g.MariaDB || g.Number < math.MaxInt64)
}

// compareOrigins orders GTIDs by all but their numbers, as a set is printed.
func compareOrigins(a, b *GTID) int {
	switch {
	case a.MariaDB && b.MariaDB:
		return cmp.Or(cmp.Compare(a.Domain, b.Domain), cmp.Compare(a.ServerID, b.ServerID))
	case a.MariaDB:
		return 1
	case b.MariaDB:
		return -1
	case a.Server != b.Server:
		return bytes.Compare(a.Server[:], b.Server[:])
	default:
		return strings.Compare(a.Tag, b.Tag)
	}
}
