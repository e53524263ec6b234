package mysql

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// Commits is what MySQL says of the transactions that are on their way to being visible.
type Commits struct {
	// Owned has their GTIDs, as Event.GTID spells them.
	Owned map[string]bool
	// MayBeAnonymous says that there can be others, which AnonymousCommits counts.
	MayBeAnonymous bool
	// Ordered says that they become visible in the order of the log.
	Ordered bool
}

// Committing needs no privilege. It is not for MariaDB.
func (s *Server) Committing() (Commits, error) {
	// The mode is read first: it cannot become ON while an anonymous transaction is unfinished.
	row, err := s.queryRow("SELECT @@global.gtid_mode AS mode, @@global.gtid_owned AS owned, CAST(@@global.binlog_order_commits AS CHAR) AS ordered")
	return Commits{Owned: parseOwned(row["owned"]), MayBeAnonymous: row["mode"] != "ON", Ordered: row["ordered"] == "1"}, err
}

// parseOwned reads uuid:1#thread:2#thread,uuid:tag:1#thread.
func parseOwned(text string) map[string]bool {
	owned := map[string]bool{}
	for group := range strings.SplitSeq(text, ",") {
		uuid, rest, _ := strings.Cut(strings.TrimSpace(group), ":")
		origin := uuid
		for item := range strings.SplitSeq(rest, ":") {
			if number, _, isNumber := strings.Cut(item, "#"); isNumber {
				owned[origin+":"+number] = true
			} else {
				origin = uuid + ":" + item
			}
		}
	}
	return owned
}

const noSnapshots = "start with --start latest and ask for no snapshots"

// AnonymousCommits counts the transactions without a GTID that are committing or, on
// a replica, being applied. It needs no privilege, and is not for MariaDB.
func (s *Server) AnonymousCommits() (int, error) {
	const name = "Ongoing_anonymous_transaction_count"
	values, err := s.status("GLOBAL", name)
	if err != nil {
		return 0, err
	}
	count, err := strconv.Atoi(values[strings.ToLower(name)])
	if err != nil {
		return 0, run.Finding{
			Problem: "the server has neither GTIDs nor the status " + name + ", so a snapshot cannot tell when a logged change can be selected",
			Fix:     s.enableGTIDs() + ", or " + noSnapshots,
		}
	}
	return count, nil
}

// OrderCommits returns the remedy for commits that are not Ordered.
func (s *Server) OrderCommits() string { return s.setNow("binlog_order_commits", "ON") }

// Committed returns the position up to which MariaDB's log is visible: to the session's
// consistent snapshot if it has one, and otherwise now. It needs no privilege.
func (s *Server) Committed() (Position, error) {
	values, err := s.status("SESSION", "Binlog_snapshot_%")
	if err != nil {
		return Position{}, err
	}
	offset, err := strconv.ParseUint(values["binlog_snapshot_position"], 10, 64)
	if err != nil {
		return Position{}, run.Finding{
			Problem: "the server lacks the status Binlog_snapshot_position, so a snapshot cannot tell when a logged change can be selected",
			Fix:     "connect to MariaDB itself and not through a proxy, or " + noSnapshots,
		}
	}
	return Position{values["binlog_snapshot_file"], offset}, nil
}

// PreparedXA returns MariaDB's prepared transactions, as Event.CommittedXA spells
// them. The session's results must be binary.
func (s *Server) PreparedXA() (map[string]bool, error) {
	rows, err := s.Query("XA RECOVER")
	prepared := map[string]bool{}
	for _, row := range rows {
		data := row["data"]
		size, _ := strconv.Atoi(row["gtrid_length"])
		size = min(max(size, 0), len(data))
		prepared[fmt.Sprintf("X'%x',X'%x',%s", data[:size], data[size:], row["formatID"])] = true
	}
	return prepared, err
}

func (s *Server) status(scope, pattern string) (map[string]string, error) {
	rows, err := s.Query("SHOW " + scope + " STATUS LIKE '" + pattern + "'")
	values := make(map[string]string, len(rows))
	for _, row := range rows {
		values[strings.ToLower(row["Variable_name"])] = row["Value"]
	}
	return values, err
}

// FirstOffset is where the first event of a file begins.
const FirstOffset = 4

// Event is a line of SHOW BINLOG EVENTS.
type Event struct {
	// Next is where the event after it begins.
	Next       Position
	kind, info string
}

// BeginsAnonymous reports whether a transaction without a GTID begins here.
func (e Event) BeginsAnonymous() bool { return e.kind == "Anonymous_Gtid" }

// GTID returns that of the transaction which begins here in MySQL's log, if one does.
func (e Event) GTID() string {
	if !strings.HasPrefix(e.kind, "Gtid") {
		return ""
	}
	_, quoted, _ := strings.Cut(e.info, "'")
	return strings.TrimSuffix(quoted, "'")
}

// CommittedXA returns the XA transaction that commits here, if one does.
func (e Event) CommittedXA() string {
	if name, ok := strings.CutPrefix(e.info, "XA COMMIT "); ok && e.IsStatement() {
		return name
	}
	return ""
}

// IsStatement reports whether the event is SQL other than the bounds of a plain transaction.
func (e Event) IsStatement() bool {
	return strings.HasPrefix(e.kind, "Query") && e.info != "BEGIN" && e.info != "COMMIT"
}

// EachEvent visits the events between two positions until told to stop, asking for
// a page of them at a time. It is for short stretches of the log.
func (s *Server) EachEvent(from, to Position, page int, visit func(Event) bool) error {
	for from.Before(to) {
		rows, err := s.Query(fmt.Sprintf("SHOW BINLOG EVENTS IN %s FROM %d LIMIT %d", quoteText(from.File), from.Offset, page))
		// A page can reach past to, and into an event that is still being written.
		if page > 1 && HasCode(err, gomysql.ER_ERROR_WHEN_EXECUTING_COMMAND) {
			page /= 2
			continue
		}
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			if from, err = s.fileAfter(from); err != nil {
				return err
			}
		}
		for _, row := range rows {
			start, startErr := strconv.ParseUint(row["Pos"], 10, 64)
			end, endErr := strconv.ParseUint(row["End_log_pos"], 10, 64)
			if err := cmp.Or(startErr, endErr); err != nil {
				return fmt.Errorf("MySQL at %s: the events of %s: %w", s.Address, from.File, err)
			}
			if from.Offset = start; !from.Before(to) {
				return nil
			}
			// An event's end has only 32 bits, and those inside a compressed transaction share its place.
			from.Offset += uint64(uint32(end - start))
			if !visit(Event{from, row["Event_type"], row["Info"]}) {
				return nil
			}
		}
	}
	return nil
}

func (s *Server) fileAfter(p Position) (Position, error) {
	files, err := s.Files()
	for _, f := range files {
		if next := (Position{f.Name, FirstOffset}); next.FileNumber() > p.FileNumber() {
			return next, nil
		}
	}
	return p, cmp.Or(err, fmt.Errorf("MySQL at %s: its log ends at %s, and was longer", s.Address, p))
}
