package pipeline_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

// goExamples builds the programs of examples/go as a user would, outside the workspace, and returns their folder.
var goExamples = sync.OnceValues(func() (string, error) {
	root, err := testbed.RepositoryRoot()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "bin", "examples") + string(filepath.Separator)
	build := exec.Command("go", "build", "-o", dir, "./...")
	build.Dir, build.Env = filepath.Join(root, "examples", "go"), append(os.Environ(), "GOWORK=off")
	return dir, host.Run(build)
})

func (p *pipe) launchExample(name, env string, args ...string) *testbed.Process {
	p.t.Helper()
	dir, err := goExamples()
	must(p.t, err)
	process, err := testbed.StartProcess(testbed.ProcessOptions{
		Path: filepath.Join(dir, name), Args: append(p.kafkaArgs(), args...), Env: []string{env}, LogFile: filepath.Join(p.t.TempDir(), name+".log"),
	})
	must(p.t, err)
	p.t.Cleanup(func() {
		process.Kill()
		if log := process.Log(); p.t.Failed() || strings.Contains(log, p.mysql.RootPassword) {
			p.t.Errorf("%s wrote:\n%s", name, log[max(0, len(log)-2000):])
		}
	})
	return process
}

// launchCopy copies the pipe's databases to those of the same names after "copy_".
func (p *pipe) launchCopy(group string, more ...string) *testbed.Process {
	p.t.Helper()
	dsn := fmt.Sprintf("COPY_DSN=root:%s@tcp(%s)/copy_%s?wait_timeout=4", p.mysql.RootPassword, p.mysql.Addr, p.name)
	return p.launchExample("sqlcopy", dsn, append(more, "-group", group, "-prefix", "copy_")...)
}

// selectText returns the one value of a query in MySQL, where @ stands for the pipe's name.
func (p *pipe) selectText(query string) (text string, err error) {
	err = p.mysql.DB.QueryRowContext(p.t.Context(), strings.ReplaceAll(query, "@", p.name)).Scan(&text)
	return text, err
}

func (p *pipe) sameAsCopy(table string) error {
	var sums [2]string
	for i, prefix := range []string{"", "copy_"} {
		var name string
		if err := p.mysql.DB.QueryRowContext(p.t.Context(), "CHECKSUM TABLE "+prefix+strings.ReplaceAll(table, "@", p.name)).Scan(&name, &sums[i]); err != nil {
			return err
		}
	}
	if sums[0] != sums[1] {
		return fmt.Errorf("%s has the checksum %s, and its copy %s", table, sums[0], sums[1])
	}
	return nil
}

func TestTheSQLCopyExampleKeepsEveryType(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec(strings.ReplaceAll(`SET sql_mode = 'ALLOW_INVALID_DATES';
		CREATE TABLE t (id BIGINT UNSIGNED, k VARBINARY(9), i TINYINT, d DECIMAL(40,10), f FLOAT, g DOUBLE, b BIT(64), y YEAR, day DATE, at DATETIME(3),
			ts TIMESTAMP(6) NULL, span TIME(1), s SET('a','b'), e ENUM('2','1'), l VARCHAR(9) CHARSET latin1, `+"`a``?`"+` INT, PRIMARY KEY (id, k));
		CREATE TABLE emptied (id INT PRIMARY KEY); CREATE TABLE ignored (n INT);
		CREATE DATABASE copy_@; CREATE TABLE copy_@.t LIKE t; CREATE TABLE copy_@.emptied LIKE emptied;
		INSERT INTO emptied VALUES (1);
		INSERT INTO t VALUES (18446744073709551615, x'00ff', -128, '-123456789012345678901234567890.0123456789', 0.1, 1e-7, x'ffffffffffffffff', 0, '2019-02-30',
			'0000-00-00', '2025-01-02 03:04:05.678901', '-838:59:58.5', 'a,b', '1', 'é', NULL)`, "@", p.name))
	p.capture("--start", "snapshot")
	copying := p.launchCopy(p.name, "-tables", p.name+".t,"+p.name+".emptied")
	eventually(t, func() error { return errors.Join(p.sameAsCopy("@.t"), p.sameAsCopy("@.emptied")) })
	p.exec(`SET sql_mode = 'ALLOW_INVALID_DATES'; UPDATE t SET k = x'80', i = 1; INSERT INTO t (id, k) VALUES (1, ''), (2, ''); DELETE FROM t WHERE id = 1;
		TRUNCATE emptied; INSERT INTO emptied VALUES (2); INSERT INTO ignored VALUES (1)`)
	end := fmt.Sprint(last(p.awaitCapture()).GetGsn())
	eventually(t, func() error {
		if at, err := p.selectText("SELECT gsn FROM copy_@.tidemark_positions"); at != end {
			return fmt.Errorf("the copy is at %s of %s: %w", at, end, err)
		}
		return errors.Join(p.sameAsCopy("@.t"), p.sameAsCopy("@.emptied"))
	})
	must(t, copying.Stop())
}

func TestTheRedisExampleDeletesTheKeysOfChangedRows(t *testing.T) {
	t.Parallel()
	redis, err := testbed.StartRedis(t.Context(), t.TempDir())
	if errors.Is(err, testbed.ErrNoRedis) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	must(t, err)
	t.Cleanup(redis.Kill)
	p := newPipe(t, sharedMySQL)
	p.exec(`CREATE TABLE a (id VARCHAR(9) PRIMARY KEY, n INT); CREATE TABLE ab (x INT, y INT, PRIMARY KEY (x, y));
		INSERT INTO a VALUES ('1', 0), ('2', 0), ('3', 0), ('*:', 0); INSERT INTO ab VALUES (1, 2), (3, 4)`)
	p.capture()
	cache := func(keys string) {
		for key := range strings.FieldsSeq(keys) {
			_, err := redis.Do(t.Context(), "SET", "cache:"+p.name+":"+key, "stale")
			must(t, err)
		}
	}
	expect := func(want string) {
		t.Helper()
		eventually(t, func() error {
			listed, err := redis.Do(t.Context(), "KEYS", "*")
			keys := strings.Fields(strings.ReplaceAll(listed, "cache:"+p.name+":", ""))
			if slices.Sort(keys); strings.Join(keys, " ") != want {
				return fmt.Errorf("the cache has %q, want %q: %w", keys, want, err)
			}
			return nil
		})
	}
	cache("a:1 a:2 a:3 a:4 a:%2A%3A ab:1:2 ab:3:4")
	running := p.launchExample("invalidate", "REDIS_URL="+redis.URL, "-group", p.name)
	p.exec("UPDATE a SET n = 1 WHERE id = '*:'; UPDATE a SET id = '4' WHERE id = '1'; BEGIN; DELETE FROM a; ROLLBACK; DELETE FROM ab WHERE x = 1")
	expect("a:2 a:3 ab:3:4")

	// What changes while it is down is not missed, and what it had done is not done again.
	must(t, running.Stop())
	cache("ab:1:2")
	p.exec("TRUNCATE a")
	p.launchExample("invalidate", "REDIS_URL="+redis.URL, "-group", p.name)
	expect("ab:1:2 ab:3:4")
}
