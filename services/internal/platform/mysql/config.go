package mysql

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// Config names a server and an account.
type Config struct {
	// Address is the one that Connect dials.
	Address string
	// Addresses are all that the source may be found at, in the order given.
	Addresses []string
	User      string
	Password  string
}

// ParseURL reads mysql://user:password@host:port, where a comma and another
// host:port may follow any number of times. A password given apart wins.
func ParseURL(raw, password string) (Config, error) {
	var cfg Config
	for _, single := range splitHosts(raw) {
		u, err := run.ParseURL(single, password, "mysql", "3306")
		switch {
		case err != nil:
			return Config{}, err
		case u.User.Username() == "":
			return Config{}, errors.New("names no user: write mysql://user:password@host:3306")
		case strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "":
			return Config{}, errors.New("must end after the port: choose databases with --include, as in 'shop.*'")
		case slices.Contains(cfg.Addresses, u.Host):
			return Config{}, errors.New("lists an address twice: give each server once, as in mysql://user:password@a:3306,b:3306")
		}
		cfg.Addresses, cfg.User = append(cfg.Addresses, u.Host), u.User.Username()
		cfg.Password, _ = u.User.Password()
	}
	cfg.Address = cfg.Addresses[0]
	return cfg, nil
}

// splitHosts makes one URL of each host in a list. The password may hold commas too.
func splitHosts(raw string) []string {
	at := strings.LastIndexByte(raw, '@')
	if at < 0 {
		return []string{raw}
	}
	urls := strings.Split(raw[at+1:], ",")
	for i, host := range urls {
		urls[i] = raw[:at+1] + strings.TrimSpace(host)
	}
	return urls
}
