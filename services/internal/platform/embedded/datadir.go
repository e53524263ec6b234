// Package embedded runs a Kafka-compatible broker and the ClickHouse engine on
// loopback, so that trying Tidemark takes no other server than MySQL.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

// lockPatience lets a predecessor that is still shutting down finish.
const lockPatience = 3 * time.Second

// dataDir is one server's folder, held against other processes.
type dataDir struct {
	root string
	lock *os.File
}

func openDataDir(ctx context.Context, root string) (*dataDir, error) {
	if root == "" {
		return nil, errors.New("no data folder was given")
	}
	// Under a relative path, ClickHouse cannot find the folders that it must sync.
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	lock, err := host.Lock(ctx, filepath.Join(root, "lock"))
	if errors.Is(err, host.ErrLocked) {
		return nil, fmt.Errorf("%s is %w: stop the other Tidemark, or choose another --data-dir", root, host.ErrLocked)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; choose a --data-dir that you can write to", err)
	}
	return &dataDir{root: root, lock: lock}, nil
}

func (d *dataDir) path(name string) string { return filepath.Join(d.root, name) }

// write replaces a file that only this user may read, and syncs it.
func (d *dataDir) write(name, content string) error {
	file, err := os.OpenFile(d.path(name), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Sync(), file.Close())
}

func (d *dataDir) release() { _ = d.lock.Close() }

// choosePort returns wanted if it is not zero, else the port that the named
// listener had last time if that is free, else any free port.
func (d *dataDir) choosePort(listener string, wanted int) (int, error) {
	file := listener + ".port"
	port := wanted
	if port != 0 {
		if err := host.CheckPort(port); err != nil {
			return 0, fmt.Errorf("%s port: %w; free it or choose another", listener, err)
		}
		return port, d.write(file, strconv.Itoa(port))
	}
	previous, _ := os.ReadFile(d.path(file))
	port, err := strconv.Atoi(string(previous))
	if err == nil && host.CheckPort(port) == nil {
		return port, nil
	}
	if port, err = host.FreePort(); err != nil {
		return 0, err
	}
	return port, d.write(file, strconv.Itoa(port))
}
