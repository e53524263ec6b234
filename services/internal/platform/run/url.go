package run

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
)

// ParseURL reads scheme://user:password@host:port/path. The password may hold
// any character as it is, except that % begins an escape. A password given
// apart replaces it. No error repeats any part of raw, which may be a secret.
func ParseURL(raw, password, scheme, defaultPort string) (*url.URL, error) {
	shape := fmt.Errorf("must look like %s://user:password@host:%s", scheme, defaultPort)
	rest, ok := strings.CutPrefix(strings.TrimSpace(raw), scheme+"://")
	if !ok {
		return nil, shape
	}
	at := strings.LastIndexByte(rest, '@')
	u, err := url.Parse(scheme + "://" + rest[at+1:])
	if err != nil || u.Hostname() == "" {
		return nil, shape
	}
	u.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort))
	user, inline, _ := strings.Cut(rest[:max(at, 0)], ":")
	user, userErr := url.PathUnescape(user)
	inline, passwordErr := url.PathUnescape(inline)
	if userErr != nil || passwordErr != nil {
		return nil, errors.New("has a % in its user or password that begins no escape: write it as %25")
	}
	u.User = url.UserPassword(user, cmp.Or(password, inline))
	return u, nil
}
