package ingest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// canalCursor names an event before which Canal has delivered everything.
type canalCursor struct {
	File   string `json:"journalName"`
	Offset uint64 `json:"position"`
	// ServerID and Timestamp, which is in milliseconds, are the event's.
	ServerID  uint32 `json:"serverId"`
	Timestamp uint64 `json:"timestamp"`
	// GTIDs is empty unless Canal followed them. It includes the event's transaction.
	GTIDs string `json:"gtid"`
}

func (c *canalCursor) position() mysql.Position {
	return mysql.Position{File: c.File, Offset: c.Offset}
}

// readCanalCursor takes the name of a file, or JSON itself.
func readCanalCursor(given string) (*canalCursor, error) {
	const largestFile = 1 << 20
	if strings.HasPrefix(given, "{") {
		return parseCanalCursor([]byte(given))
	}
	file, err := os.Open(given)
	if err != nil {
		return nil, fmt.Errorf("%w: give a copy of Canal's meta.dat, or of its cursor in ZooKeeper", err)
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), largestFile))
	if err != nil {
		return nil, err
	}
	return parseCanalCursor(text)
}

const cursorName = `"postion"` //nolint:misspell // Canal's spelling

// cursorMember is all that is read, since what surrounds it
// differs between meta.dat, ZooKeeper and releases, and is not always JSON.
var cursorMember = regexp.MustCompile(cursorName + `\s*:`)

// parseCanalCursor returns the earliest, as meta.dat has one for each client.
func parseCanalCursor(text []byte) (earliest *canalCursor, err error) {
	for _, member := range cursorMember.FindAllIndex(text, -1) {
		c := new(canalCursor)
		if err := json.NewDecoder(bytes.NewReader(text[member[1]:])).Decode(c); err != nil {
			return nil, fmt.Errorf("the cursor is damaged (%w): copy it again, or take the last one in Canal's meta.log as docs/canal.md shows", err)
		}
		if c.File == "" || c.Offset == 0 || c.Timestamp == 0 {
			return nil, errors.New(`the cursor lacks one of "journalName", "position" and "timestamp": give it whole, as Canal wrote it`)
		}
		if earliest == nil || c.position().Before(earliest.position()) {
			earliest = c
		}
	}
	if earliest == nil {
		return nil, errors.New(`it has no cursor, which Canal writes as ` + cursorName + `:{...} once it has delivered something: give Canal's meta.dat, its cursor in ZooKeeper, or the last one in its meta.log as docs/canal.md shows`)
	}
	return earliest, nil
}
