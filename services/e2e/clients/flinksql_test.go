package clients_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// sqlJob is a job of testdata/FlinkSql.java.
type sqlJob struct {
	Script  string            `json:"script"`
	Options map[string]string `json:"options"`
	Output  string            `json:"output"`

	name  string
	check func(result string) bool
}

func TestTheGuideQuotesTheFlinkExample(t *testing.T) {
	t.Parallel()
	script, err := os.ReadFile(example("flink", "canal-json.sql"))
	must(t, err)
	_, quoted, _ := strings.Cut(guide(t), "```sql\n")
	if quoted, _, _ = strings.Cut(quoted, "```"); quoted == "" || !strings.Contains(string(script), quoted) {
		t.Errorf("the example does not have\n%s", quoted)
	}
}

// The topics have other tables with the same keys, a repeated snapshot and aborted records.
func TestFlinkSQLExamples(t *testing.T) {
	t.Parallel()
	published(t)
	var want string
	must(t, mysql.DB.QueryRowContext(t.Context(), `SELECT GROUP_CONCAT(line ORDER BY line SEPARATOR '') FROM (
		SELECT CONCAT_WS(' ', status, COUNT(*), SUM(total), DATE_FORMAT(MAX(placed), '%Y-%m-%dT%T\n')) AS line FROM shop.orders GROUP BY status) AS result`).Scan(&want))
	right := func(result string) bool { return result == want }
	wrong := func(result string) bool { return result != want && !strings.HasPrefix(result, "FAILED") }

	var jobs []sqlJob
	add := func(name, script, topic string, check func(string) bool) map[string]string {
		options := map[string]string{"properties.bootstrap.servers": kafka.Addr, "topic": topic, "scan.bounded.mode": "latest-offset"}
		jobs = append(jobs, sqlJob{script, options, filepath.Join(t.TempDir(), fmt.Sprint(len(jobs))), name, check})
		return options
	}
	for _, f := range feeds(canalFeed) {
		add("canal-json", example("flink", "canal-json.sql"), f.topic("shop"), right)
		add("canal-json is wrong without read_committed", example("flink", "canal-json.sql"), f.topic("shop"), wrong)["properties.isolation.level"] = "read_uncommitted"
		add("canal-json is wrong without its setting", withoutSettings(t, example("flink", "canal-json.sql")), f.topic("shop"), wrong)
	}
	for _, f := range feeds(ownTopicFeed) {
		add("debezium-json", example("flink", "debezium-json.sql"), f.topic("orders"), right)
	}
	for _, f := range feeds(debeziumFeed) {
		add("debezium-json in a shared topic", example("flink", "debezium-json-shared.sql"), f.topic("shop"), right)
		add("it stops at a partial row", example("flink", "debezium-json-shared.sql"), f.topic("odd"), func(result string) bool {
			return strings.HasPrefix(result, "FAILED") && strings.Contains(result, "partial_c")
		})
	}
	runFlink(t, "FlinkSql.java", jobs)
	for _, job := range jobs {
		result, err := os.ReadFile(job.Output)
		must(t, err)
		if !job.check(string(result)) {
			t.Errorf("%s: Flink gives\n%s\nand MySQL\n%s", job.name, result, want)
		}
	}
}

// withoutSettings returns a copy of a script in which each SET is a comment.
func withoutSettings(t *testing.T, script string) string {
	t.Helper()
	text, err := os.ReadFile(script)
	must(t, err)
	copied := filepath.Join(t.TempDir(), filepath.Base(script))
	must(t, os.WriteFile(copied, []byte(strings.ReplaceAll(string(text), "\nSET ", "\n-- SET ")), 0o600))
	return copied
}
