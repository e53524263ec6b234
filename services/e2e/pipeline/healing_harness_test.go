package pipeline_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
)

const noHealing = "--auto-heal=false"

// cascading creates a parent with ten rows, and a child with some rows for each.
func cascading(child string, rows int) string {
	return fmt.Sprintf(`CREATE TABLE IF NOT EXISTS parent (id INT PRIMARY KEY); INSERT IGNORE INTO parent VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
		CREATE TABLE %s (id INT PRIMARY KEY, p INT, v VARCHAR(200), FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);
		SET cte_max_recursion_depth = 1000000;
		INSERT INTO %[1]s WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT i, i %% 10, CONCAT('a/"\\', i) FROM n;`, child, rows)
}

// upserted replays the topics as a consumer that keeps the last record of each key
// does. It takes a partial row for a whole one, so only reading it again makes it right.
func (p *pipe) upserted(database string) map[string][]oracle.Row {
	p.t.Helper()
	messages := slices.DeleteFunc(p.published(), func(m published) bool { return m.Database != database })
	slices.SortFunc(messages, func(a, b published) int {
		return cmp.Or(cmp.Compare(a.Tidemark.Epoch, b.Tidemark.Epoch), cmp.Compare(a.Tidemark.GSN, b.Tidemark.GSN))
	})
	tables := map[string]map[string]oracle.Row{}
	for _, m := range messages {
		if tables[m.Table] == nil || m.Type == "TRUNCATE" {
			tables[m.Table] = map[string]oracle.Row{}
		}
		if strings.HasSuffix(m.Type, "DELETE") {
			delete(tables[m.Table], m.key)
		} else if len(m.Data) > 0 {
			tables[m.Table][m.key] = m.Data[0]
		}
	}
	rows := map[string][]oracle.Row{}
	for table, byKey := range tables {
		if len(byKey) > 0 {
			rows[table] = slices.Collect(maps.Values(byKey))
		}
	}
	return rows
}

// topicDiffers compares the replayed topic with MySQL, for some tables or all.
func (p *pipe) topicDiffers(database string, tables ...string) error {
	p.t.Helper()
	want, err := oracle.Select(p.t.Context(), p.mysql.DB, database)
	must(p.t, err)
	got := p.upserted(database)
	for _, rows := range []map[string][]oracle.Row{want, got} {
		maps.DeleteFunc(rows, func(table string, rows []oracle.Row) bool {
			return len(rows) == 0 || len(tables) > 0 && !slices.Contains(tables, table)
		})
	}
	if diff := oracle.Diff(want, got); diff != "" {
		return fmt.Errorf("the topic of %s differs from MySQL:\n%.2000s", database, diff)
	}
	return nil
}

// awaitHealed returns the first answer that says that the present is ready. On the
// way only an instant that the healing has overtaken may need an operator.
func (j *judge) awaitHealed(table, more string) (answer *tidemarkv1.ReadyResponse) {
	j.t.Helper()
	eventually(j.t, func() (err error) {
		now := time.Now()
		for deadline := now.Add(patience); err == nil && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
			answer = new(tidemarkv1.ReadyResponse)
			var body []byte
			if _, body, err = j.get("/v1/ready?table=" + table + "&until=" + stamp(now) + more); err == nil {
				err = protojson.Unmarshal(body, answer)
			}
			switch code := answer.GetCode(); {
			case answer.GetReady():
				return nil
			case code == "not_found", strings.Contains(answer.GetReason(), "stay unproved"):
				return fmt.Errorf("%s is not ready: %v", table, answer)
			case err == nil && code != "waiting":
				j.t.Fatalf("%s does not heal itself: %v", table, answer)
			}
		}
		return cmp.Or(err, fmt.Errorf("%s is not ready: %v", table, answer))
	})
	return answer
}

func (j *judge) awaitReason(code, table string, until time.Time, more, phrase string) (answer *tidemarkv1.ReadyResponse) {
	j.t.Helper()
	eventually(j.t, func() (err error) {
		if answer, err = j.ask(table, until, more); err == nil && (answer.GetCode() != code || !strings.Contains(answer.GetReason(), phrase)) {
			return fmt.Errorf("%s is not %s with %q: %v", table, code, phrase, answer)
		}
		return err
	})
	return answer
}

func (p *pipe) requestSnapshot(table string, request *tidemarkv1.SnapshotRequest) {
	p.t.Helper()
	request.Patterns = []string{p.name + "." + table}
	must(p.t, control.Ask(p.t.Context(), p.client(), p.namespace, p.source, request))
}

// snapshotsDone returns, by physical table, the snapshots of the latest epoch that are done.
func (p *pipe) snapshotsDone() map[string][]*tidemarkv1.Snapshot {
	p.t.Helper()
	done := map[string][]*tidemarkv1.Snapshot{}
	for _, entry := range p.awaitCapture() {
		for _, s := range entry.GetSnapshots() {
			if s.GetState() == tidemarkv1.Snapshot_STATE_DONE {
				done[s.GetShard().GetTable()] = append(done[s.GetShard().GetTable()], s)
			}
		}
	}
	return done
}
