package binlog

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// String returns the set as its server prints it, on one line.
func (s *GTIDSet) String() string {
	var b []byte
	for i := range s.origins {
		g, runs := s.origins[i].name, s.origins[i].runs
		sameServer := i > 0 && !g.MariaDB && g.Server == s.origins[i-1].name.Server
		if i > 0 && !sameServer {
			b = append(b, ',')
		}
		if g.MariaDB {
			g.Number = runs[0].last
			b = g.appendText(b)
			continue
		}
		if !sameServer {
			b = g.appendServer(b)
		}
		b = g.appendTag(b)
		for _, r := range runs {
			if b = strconv.AppendUint(append(b, ':'), r.first, 10); r.last != r.first {
				b = strconv.AppendUint(append(b, '-'), r.last, 10)
			}
		}
	}
	return string(b)
}

// ParseGTIDSet reads a set as MySQL or MariaDB prints it.
func ParseGTIDSet(text string) (*GTIDSet, error) {
	s := NewGTIDSet()
	// The mysql client escapes the line breaks when its output is piped.
	for part := range strings.SplitSeq(strings.ReplaceAll(text, `\n`, "\n"), ",") {
		var err error
		if part = strings.TrimSpace(part); strings.Contains(part, ":") {
			err = s.parseMySQL(part)
		} else if part != "" {
			err = s.parseMaria(part)
		}
		if err != nil {
			return nil, fmt.Errorf("%.200q is not a GTID set: %w; write one as MySQL does (3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5:8) or as MariaDB does (0-1-5)", part, err)
		}
	}
	if !s.Empty() && s.origins[0].name.MariaDB != s.origins[len(s.origins)-1].name.MariaDB {
		return nil, fmt.Errorf("%.200q is not a GTID set: it mixes MySQL's GTIDs with MariaDB's", text)
	}
	return s, nil
}

func (s *GTIDSet) parseMaria(text string) error {
	fields := strings.Split(text, "-")
	if len(fields) != 3 {
		return errors.New("it has neither a colon nor three numbers")
	}
	domain, domainErr := strconv.ParseUint(fields[0], 10, 32)
	server, serverErr := strconv.ParseUint(fields[1], 10, 32)
	number, numberErr := strconv.ParseUint(fields[2], 10, 64)
	if errors.Join(domainErr, serverErr, numberErr) != nil {
		return errors.New("its domain, server or sequence is not a number in range")
	}
	s.Add(GTID{MariaDB: true, Domain: uint32(domain), ServerID: uint32(server), Number: number})
	return nil
}

func (s *GTIDSet) parseMySQL(text string) error {
	fields := strings.Split(strings.ToLower(text), ":")
	var g GTID
	uuid := strings.TrimSpace(fields[0])
	server, err := hex.DecodeString(strings.ReplaceAll(uuid, "-", ""))
	if copy(g.Server[:], server); err != nil || string(g.appendServer(nil)) != uuid {
		return fmt.Errorf("%.50q is not a server's UUID", uuid)
	}
	numbered := false
	for _, field := range fields[1:] {
		field = strings.TrimSpace(field)
		if numbered = field == "" || field[0] <= '9'; !numbered {
			if g.Tag = field; !g.possible() {
				return fmt.Errorf("%.50q is not a tag", field)
			}
			continue
		}
		from, to, isRange := strings.Cut(field, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 64)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 64)
		if firstErr != nil || lastErr != nil || !s.addPossible(g, run{first, last}) {
			return fmt.Errorf("%.50q is not a number from 1 or a rising range", field)
		}
	}
	if !numbered {
		return fmt.Errorf("the tag %q has no numbers", g.Tag)
	}
	return nil
}

func (s *GTIDSet) addPossible(g GTID, r run) bool {
	if g.Number = r.last; r.first == 0 || r.first > r.last || !g.possible() {
		return false
	}
	s.add(&g, r)
	return true
}

// PreviousGTIDs reads the event that lists the GTIDs of all earlier files: a
// PreviousGTIDsEvent or a MariaGTIDListEvent.
func PreviousGTIDs(e *Event) (*GTIDSet, error) {
	s, c := NewGTIDSet(), cursor{rest: e.Body}
	decode := s.decodeMySQL
	if e.Type == MariaGTIDListEvent {
		decode = s.decodeMaria
	}
	if err := decode(&c); err != nil {
		return nil, fmt.Errorf("read the GTIDs of earlier files: %w", err)
	}
	return s, nil
}

func (s *GTIDSet) decodeMaria(c *cursor) error {
	const countMask = 1<<28 - 1 // the rest are flags
	for n := c.fixed(4) & countMask; n > 0 && !c.short; n-- {
		s.Add(GTID{MariaDB: true, Domain: uint32(c.fixed(4)), ServerID: uint32(c.fixed(4)), Number: c.fixed(8)})
	}
	return c.err()
}

func (s *GTIDSet) decodeMySQL(c *cursor) error {
	const plain, tagged = 0, 1
	n := c.fixed(8)
	encoding := n >> 56
	if encoding == tagged { // the count lies between two copies of that byte
		n = n << 8 >> 16
	} else if encoding != plain {
		return fmt.Errorf("their encoding, %d, is unknown", encoding)
	}
	for ; n > 0 && !c.short; n-- {
		var g GTID
		copy(g.Server[:], c.bytes(16))
		if encoding == tagged {
			g.Tag = string(c.bytes(c.varying()))
		}
		for runs := c.fixed(8); runs > 0 && !c.short; runs-- {
			if r := (run{c.fixed(8), c.fixed(8) - 1}); !c.short && !s.addPossible(g, r) {
				return errors.New("one is impossible")
			}
		}
	}
	return c.err()
}
