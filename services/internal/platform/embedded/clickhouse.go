package embedded

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

const (
	clickHouseUser = "tidemark"
	passwordFile   = "password"
	engineLogFile  = "clickhouse.log"
	// The engine makes its prompt's history private, and as root would do that to /dev/null.
	promptFile = "prompt-history"

	engineStartTimeout = 2 * time.Minute
	engineStopTimeout  = 20 * time.Second
)

var (
	//go:embed clickhouse_config.xml
	engineConfig string
	//go:embed clickhouse_users.xml
	engineUsers string
)

// ClickHouseConfig says where the embedded ClickHouse keeps its data and listens.
type ClickHouseConfig struct {
	Dir string
	// A zero port means the one used last time if it is free, else any free one.
	NativePort int
	HTTPPort   int
	Log        *zap.Logger
}

// ClickHouse is the ClickHouse engine in a child process, which ends with ours.
type ClickHouse struct {
	// Addr and HTTPAddr are the host:port of the native and HTTP listeners.
	Addr     string
	HTTPAddr string
	User     string
	Password string

	dir *dataDir
	cmd *exec.Cmd
	// keyboard is our end of the engine's terminal. The engine shuts down in good
	// order when this closes, which also happens when we are killed.
	keyboard io.Closer
	done     chan struct{}
	exitErr  error
}

// StartClickHouse starts the engine and waits until it answers; ctx limits only
// that. The program must call RunChildIfAsked first thing in main or TestMain.
func StartClickHouse(ctx context.Context, config ClickHouseConfig) (*ClickHouse, error) {
	c := &ClickHouse{User: clickHouseUser, done: make(chan struct{})}
	if err := c.start(ctx, config); err != nil {
		return nil, fmt.Errorf("start the embedded ClickHouse: %w", err)
	}
	return c, nil
}

func (c *ClickHouse) start(ctx context.Context, config ClickHouseConfig) error {
	library, err := installEngine(ctx, orNop(config.Log))
	if err != nil {
		return err
	}
	if c.dir, err = openDataDir(ctx, config.Dir); err != nil {
		return err
	}
	// The child inherits the lock, and so holds it for exactly as long as it runs.
	defer c.dir.release()

	nativePort, err := c.dir.choosePort("native", config.NativePort)
	if err != nil {
		return err
	}
	httpPort, err := c.dir.choosePort("http", config.HTTPPort)
	if err != nil {
		return err
	}
	c.Addr, c.HTTPAddr = host.Loopback(nativePort), host.Loopback(httpPort)
	if err := c.writeSettings(); err != nil {
		return err
	}
	if err := c.spawn(library, nativePort, httpPort); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, engineStartTimeout)
	defer cancel()
	err = host.Await(ctx, c.done, func(ctx context.Context) error {
		_, err := c.Query(ctx, "SELECT 1")
		return err
	})
	if err != nil {
		c.Kill()
		return c.withLog(err)
	}
	return nil
}

func (c *ClickHouse) writeSettings() error {
	saved, err := os.ReadFile(c.dir.path(passwordFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if c.Password = strings.TrimSpace(string(saved)); c.Password == "" {
		c.Password = rand.Text()
	}
	digest := sha256.Sum256([]byte(c.Password))
	return errors.Join(
		c.dir.write(passwordFile, c.Password),
		c.dir.write("config.xml", engineConfig),
		c.dir.write("users.xml", strings.Replace(engineUsers, "PASSWORD_SHA256", hex.EncodeToString(digest[:]), 1)),
	)
}

// spawn runs `clickhouse local` at its interactive prompt, on a terminal of ours.
// In any other mode it aborts on a client's wrong password or reset connection.
func (c *ClickHouse) spawn(library string, nativePort, httpPort int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	output, err := os.OpenFile(c.dir.path(engineLogFile), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()
	keyboard, terminal, err := pty.Open()
	if err != nil {
		return fmt.Errorf("open a pseudo-terminal: %w", err)
	}
	defer terminal.Close()

	c.cmd = exec.Command(self, childFlag, library, "--config-file=config.xml", "--path="+c.dir.path("data"),
		"--logger.console", "--log-level=warning", "--disable_suggestion", "--history_file="+c.dir.path(promptFile),
		"--listen_host=127.0.0.1", "--tcp_port="+strconv.Itoa(nativePort), "--http_port="+strconv.Itoa(httpPort))
	c.cmd.Dir = c.dir.root
	// Our environment may hold the source's password, and the engine needs none of it.
	c.cmd.Env = []string{"TZ=UTC", "TERM=dumb"}
	c.cmd.Stdin, c.cmd.Stdout, c.cmd.Stderr = terminal, output, output
	c.cmd.ExtraFiles = []*os.File{c.dir.lock}
	// Its own session keeps Ctrl-C from stopping it before the loader is done.
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err = io.WriteString(keyboard, "SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP\n"); err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		return errors.Join(err, keyboard.Close())
	}
	c.keyboard = keyboard
	go func() {
		c.exitErr = c.cmd.Wait()
		_ = keyboard.Close()
		close(c.done)
	}()
	return nil
}

// URL returns the native-protocol URL of a database, password included.
func (c *ClickHouse) URL(database string) string {
	u := url.URL{Scheme: "clickhouse", User: url.UserPassword(c.User, c.Password), Host: c.Addr, Path: "/" + database}
	return u.String()
}

// Query runs one statement over HTTP and returns its output, by default
// tab-separated, without the last newline.
func (c *ClickHouse) Query(ctx context.Context, statement string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost,
		"http://"+c.HTTPAddr+"/?wait_end_of_query=1", strings.NewReader(statement))
	if err != nil {
		return "", err
	}
	request.SetBasicAuth(c.User, c.Password)
	request.Close = true // an idle connection would delay the engine's shutdown
	output, err := host.Fetch(request)
	return strings.TrimSuffix(string(output), "\n"), err
}

// PID returns the id of the engine's process.
func (c *ClickHouse) PID() int { return c.cmd.Process.Pid }

// Done is closed when the engine has exited. Close then tells why.
func (c *ClickHouse) Done() <-chan struct{} { return c.done }

// Close shuts the engine down, and returns an error if it did not end cleanly.
func (c *ClickHouse) Close() error {
	_ = c.keyboard.Close()
	select {
	case <-c.done:
	case <-time.After(engineStopTimeout):
		c.Kill()
	}
	if c.exitErr != nil {
		return c.withLog(fmt.Errorf("the embedded ClickHouse failed: %w", c.exitErr))
	}
	return nil
}

// Kill ends the engine as a crash would, and waits until it is gone.
func (c *ClickHouse) Kill() {
	_ = c.cmd.Process.Kill()
	<-c.done
}

func (c *ClickHouse) withLog(err error) error {
	path := c.dir.path(engineLogFile)
	output, _ := os.ReadFile(path)
	return fmt.Errorf("%w; %s ends:\n%s", err, path, host.Tail(string(output)))
}
