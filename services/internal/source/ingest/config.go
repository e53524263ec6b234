package ingest

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
)

// Config describes a source.
type Config struct {
	Name                     string
	MySQL                    mysql.Config
	Include, Exclude, Shards []string
	Start                    Start
	Snapshots                SnapshotConfig
	Columns                  protect.Config
	// SharedRules are the patterns among Columns that Peers have too, and so need match in only one.
	SharedRules []string
	Peers       []Config
	// Schema is the path of a dump that defines tables where the stream stands.
	Schema string
	// Archive lists files and folders that hold copies of the server's logs.
	Archive []string
	// AcceptGaps lists places, as UnreadableError names them, that are to be
	// passed with a gap notice.
	AcceptGaps []string
	// AbandonEpoch gives up a stream that cannot carry on, if it has this epoch.
	// A new one begins at the end of the log, with a gap notice.
	AbandonEpoch uint64
}

// ParseFilter reads the rules that select tables and name them.
func ParseFilter(include, exclude, shards []string, foldCase bool) (filter change.Filter, err error) {
	if filter, err = change.ParseFilter(include, exclude, foldCase); err != nil {
		return filter, err
	}
	filter.Shards, err = change.ParseShards(shards, foldCase)
	return filter, err
}

// Start says where a stream with no checkpoint begins. At most one field is set,
// and with none it begins at the end of the log.
type Start struct {
	// Snapshot begins at the end too, and reads every table's rows meanwhile.
	Snapshot bool
	Earliest bool
	Position mysql.Position
	// After is the GTIDs that are not wanted.
	After *binlog.GTIDSet
	Time  change.Micros
	// Canal is Canal's cursor as JSON, or the path of a file that holds it. That is
	// read only at a first start, so it need not be kept.
	Canal string
}

var (
	positionText = regexp.MustCompile(`^([^:/]+\.\d+):(\d{1,19})$`)
	dateText     = regexp.MustCompile(`^\d{4}-\d\d-\d\d($|[T ])`)
	gapText      = regexp.MustCompile(`^.+:\d+@\d+\+?$`)
)

// ParseStart reads snapshot, earliest, latest, file:position, a time, a GTID set or canal:cursor.
func ParseStart(text string) (Start, error) {
	text = strings.TrimSpace(text)
	switch position := positionText.FindStringSubmatch(text); {
	case text == "snapshot" || text == "latest" || text == "earliest":
		return Start{Snapshot: text == "snapshot", Earliest: text == "earliest"}, nil
	case strings.HasPrefix(text, "canal:") && text != "canal:":
		return Start{Canal: strings.TrimSpace(text[len("canal:"):])}, nil
	case position != nil:
		offset, err := strconv.ParseUint(position[2], 10, 64)
		return Start{Position: mysql.Position{File: position[1], Offset: max(offset, binlog.FirstOffset)}}, err
	case dateText.MatchString(text):
		at, err := change.ParseMicros(text)
		if err != nil {
			return Start{}, fmt.Errorf("start: %w", err)
		}
		return Start{Time: at}, nil
	}
	// The mysql client prints a set's line breaks as \n.
	after, err := binlog.ParseGTIDSet(strings.ReplaceAll(text, `\n`, ""))
	if err != nil || after.Empty() {
		return Start{}, fmt.Errorf("start is %q and must be snapshot, earliest, latest, a place such as binlog.000042:157, a time such as 2026-05-01T08:00:00Z, a GTID set, or canal: and the path of Canal's meta.dat", text)
	}
	return Start{After: after}, nil
}

// CheckGap refuses what no stop could have named.
func CheckGap(name string) error {
	if !gapText.MatchString(name) {
		return fmt.Errorf("accept-gap is %q and must be as the stop gave it, such as binlog.000042:157@1777622400", name)
	}
	return nil
}
