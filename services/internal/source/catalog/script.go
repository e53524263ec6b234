package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

const (
	scriptChunk = 64 << 10
	// longestStatement is the most that a server accepts.
	longestStatement = 1 << 30
)

// script splits SQL into statements as the mysql client does. It holds only
// the statement that it is at.
type script struct {
	source    io.Reader
	unread    []byte
	exhausted bool
	delimiter []byte
	mode      uint64
	// line is where unread begins.
	line int
}

// piece is a statement, with the comments before it.
type piece struct {
	sql       []byte
	firstLine int
	// start is the offset of its first word.
	start int
	// last says that the file ended before a delimiter did.
	last bool
}

func (p piece) lineAt(offset int) int {
	return p.firstLine + bytes.Count(p.sql[:min(max(offset, p.start), len(p.sql))], []byte("\n"))
}

// next returns io.EOF after the last statement.
func (s *script) next() (piece, error) {
	for {
		l := lex.New(s.unread, s.mode)
		p := piece{firstLine: s.line, start: l.Start}
		// These two commands of the client end with their line.
		rest, _, wholeLine := bytes.Cut(s.unread[l.End():], []byte("\n"))
		if l.Is("DELIMITER", "USE") && (wholeLine || s.exhausted) && (l.Is("DELIMITER") || !bytes.Contains(rest, s.delimiter)) {
			p.sql = s.take(l.End()+len(rest), 0)
			if words := bytes.Fields(rest); l.Is("DELIMITER") && len(words) > 0 {
				s.delimiter = slices.Clone(words[0])
				continue
			}
			return p, nil
		}
		if end := s.findDelimiter(l); end >= 0 && (wholeLine || s.exhausted || !l.Is("DELIMITER")) {
			p.sql = s.take(end, len(s.delimiter))
			return p, nil
		}
		switch {
		case s.exhausted && l.Kind == lex.EndOfText:
			return p, io.EOF
		case s.exhausted:
			p.sql, p.last = s.take(len(s.unread), 0), true
			return p, nil
		}
		if err := s.fill(); err != nil {
			return p, fmt.Errorf("line %d: %w", s.line, err)
		}
	}
}

func (s *script) findDelimiter(l lex.Lexer) int {
	for ; l.Kind != lex.EndOfText; l.Advance() {
		// One such as $$ can be the end of a word.
		for at := l.Start; l.Kind != lex.Quoted && at < l.End(); at++ {
			if s.unread[at] == s.delimiter[0] && bytes.HasPrefix(s.unread[at:], s.delimiter) {
				return at
			}
		}
	}
	return -1
}

func (s *script) take(size, skipped int) []byte {
	taken := s.unread[:size]
	s.unread, s.line = s.unread[size+skipped:], s.line+bytes.Count(taken, []byte("\n"))
	return taken
}

// fill at least doubles what is unread, so that a long statement is not searched often.
func (s *script) fill() error {
	held := len(s.unread)
	if held > longestStatement {
		return errors.New("a statement has no end: look for a missing quote")
	}
	grown := make([]byte, 2*held+scriptChunk)
	n := copy(grown, s.unread)
	for n < len(grown) && !s.exhausted {
		more, err := s.source.Read(grown[n:])
		if n, s.exhausted = n+more, err == io.EOF; err != nil && !s.exhausted {
			return err
		}
	}
	s.unread = grown[:n]
	return nil
}
