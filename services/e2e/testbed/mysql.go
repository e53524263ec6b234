package testbed

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

// CaptureUser is the account with only the privileges that Tidemark asks for.
const CaptureUser = "tidemark"

// accountsScript runs at every start, and leaves nothing in the binlog.
const accountsScript = `SET sql_log_bin = 0;
CREATE USER IF NOT EXISTS root@'127.0.0.1', %[1]s@'%%';
ALTER USER root@localhost IDENTIFIED BY '%[2]s', root@'127.0.0.1' IDENTIFIED BY '%[2]s', %[1]s@'%%' IDENTIFIED BY '%[3]s';
GRANT ALL ON *.* TO root@'127.0.0.1' WITH GRANT OPTION;
GRANT REPLICATION SLAVE, REPLICATION CLIENT, SELECT%[4]s ON *.* TO %[1]s@'%%';
`

// MySQLOptions configures StartMySQL.
type MySQLOptions struct {
	// Dir holds the server's files. Data left there by an earlier server is kept.
	Dir string
	// Flavour is DefaultFlavour unless given.
	Flavour Flavour
	// Stock leaves alone every setting that bears on the binlog, except that
	// MariaDB gets log_bin and binlog_format=ROW. Otherwise the server has full
	// row metadata, utf8mb4 and UTC, and logs what it replicates.
	Stock bool
	// GTID switches GTIDs on. MariaDB always logs them, so there it only decides
	// whether ReplicateFrom uses them.
	GTID bool
	// CapturePassword is random unless given, as when servers stand in for each other.
	CapturePassword string
	// Port is a free one unless given, as when one server takes another's address.
	Port int
	// Args are further mysqld options. They override the defaults.
	Args []string
}

// MySQL is a MySQL or MariaDB server.
type MySQL struct {
	// Process is the current mysqld, to signal or measure.
	*Process

	Flavour Flavour
	Addr    string
	Port    int
	// DataDir holds the tables and the files binlog.000001 and so on.
	DataDir string
	// DB connects as root and allows several statements in one call. It lasts
	// across restarts. It is a pool: take a Conn to keep session state.
	DB              *sql.DB
	RootPassword    string
	CapturePassword string

	dir      string
	gtid     bool
	programs mysqlPrograms
	args     []string
}

// StartMySQL starts a server and waits until it answers. It uses the programs
// on PATH if they are of the flavour, and otherwise installs them into the cache.
func StartMySQL(ctx context.Context, options MySQLOptions) (*MySQL, error) {
	m := &MySQL{
		Flavour:         cmp.Or(options.Flavour, DefaultFlavour()),
		gtid:            options.GTID,
		RootPassword:    rand.Text(),
		CapturePassword: cmp.Or(options.CapturePassword, rand.Text()),
	}
	if err := m.prepare(ctx, options); err != nil {
		return nil, fmt.Errorf("prepare MySQL: %w", err)
	}
	if err := m.Restart(ctx); err != nil {
		return nil, errors.Join(err, m.DB.Close())
	}
	return m, nil
}

func (m *MySQL) prepare(ctx context.Context, options MySQLOptions) (err error) {
	if m.dir, err = serverDir(options.Dir); err != nil {
		return err
	}
	if m.programs, err = findPrograms(ctx, m.Flavour); err != nil {
		return err
	}
	if m.DataDir = filepath.Join(m.dir, "data"); !host.Exists(m.DataDir) {
		if err := m.programs.createDataDir(ctx, m.DataDir); err != nil {
			return err
		}
	}
	// The number is unique among our servers, so it serves as server_id too.
	unique, err := host.FreePort()
	if err != nil {
		return err
	}
	m.Port = cmp.Or(options.Port, unique)
	m.Addr = host.Loopback(m.Port)

	m.args = append(m.Flavour.storageArgs(m.DataDir),
		"--bind-address=127.0.0.1", "--port="+strconv.Itoa(m.Port), "--skip-name-resolve",
		"--socket=mysql.sock", // relative, since a socket's path may be only about 100 bytes long
		"--pid-file=mysql.pid", "--init-file="+m.accountsFile(),
		"--server-id="+strconv.Itoa(unique), "--log-bin=binlog", "--relay-log=relay")
	if m.Flavour == MariaDB {
		// A MariaDB that starts deletes the temporary tables in its tmpdir, whoever made them.
		m.args = append(m.args, "--basedir="+m.programs.base, "--secure-file-priv="+m.dir, "--tmpdir="+m.dir)
	}
	m.args = slices.Concat(m.args, m.Flavour.settingArgs(options), options.Args)

	config := mysql.NewConfig()
	config.Net, config.Addr, config.User, config.Passwd = "tcp", m.Addr, "root", m.RootPassword
	config.MultiStatements = true
	if m.Flavour != MariaDB {
		config.Collation = "utf8mb4_0900_ai_ci"
	}
	config.Logger = &mysql.NopLogger{} // it would report every connection that a restart broke
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return err
	}
	m.DB = sql.OpenDB(connector)
	return nil
}

func (m *MySQL) accountsFile() string { return filepath.Join(m.dir, "accounts.sql") }
func (m *MySQL) clientFile() string   { return filepath.Join(m.dir, "client.cnf") }

// SourceURL returns the value for Tidemark's --source. Any other servers, which
// must have this one's CapturePassword, are listed after it.
func (m *MySQL) SourceURL(others ...*MySQL) string {
	addresses := []string{m.Addr}
	for _, other := range others {
		addresses = append(addresses, other.Addr)
	}
	u := url.URL{Scheme: "mysql", User: url.UserPassword(CaptureUser, m.CapturePassword), Host: strings.Join(addresses, ",")}
	return u.String()
}

// ClientCommand returns the command line of a mysql client logged in as root.
func (m *MySQL) ClientCommand() []string {
	return []string{m.programs.client, "--defaults-file=" + m.clientFile()}
}

// RunScript feeds SQL to the mysql client, which knows DELIMITER and keeps comments.
// Further client arguments, such as a database's name or --force, may follow.
func (m *MySQL) RunScript(ctx context.Context, script io.Reader, args ...string) error {
	command := append(append(m.ClientCommand(), "--comments", "--binary-mode"), args...)
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin = script
	return host.Run(cmd)
}

// Restart starts the server again on the same port and data, after a clean stop
// if it is running. Any args are added to its options from now on.
func (m *MySQL) Restart(ctx context.Context, args ...string) error {
	if m.Process != nil {
		m.terminate()
	}
	var moreGrants string
	if m.Flavour == MariaDB {
		moreGrants = ", SLAVE MONITOR"
	}
	accounts := fmt.Sprintf(accountsScript, CaptureUser, m.RootPassword, m.CapturePassword, moreGrants)
	client := fmt.Sprintf("[client]\nhost=127.0.0.1\nport=%d\nuser=root\npassword=%s\n[mysql]\ndefault-character-set=utf8mb4\n",
		m.Port, m.RootPassword)
	err := errors.Join(os.WriteFile(m.accountsFile(), []byte(accounts), 0o600), os.WriteFile(m.clientFile(), []byte(client), 0o600))
	if err != nil {
		return err
	}
	m.args = append(m.args, args...)
	options := ProcessOptions{Path: m.programs.server, Args: m.args, LogFile: filepath.Join(m.dir, "mysqld.log")}
	process, err := StartServer(ctx, options, m.DB.PingContext)
	if err != nil {
		return err
	}
	m.Process = process
	return nil
}

// Close ends the server at once and closes DB. Use Stop to keep the data tidy.
func (m *MySQL) Close() {
	m.Kill()
	_ = m.DB.Close()
}
