package protect

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"strings"
)

// minKeyBytes keeps out what could be guessed from one known value and its hash.
const minKeyBytes = 16

// Key is the secret of hashed columns. It prints as its id.
type Key struct {
	id     string
	newMAC func() hash.Hash
	sealer cipher.AEAD
}

// NewKey returns nil for an empty secret.
func NewKey(secret string) (*Key, error) {
	switch {
	case secret == "":
		return nil, nil //nolint:nilnil // no key is a valid setting
	case strings.TrimSpace(secret) != secret:
		return nil, errors.New("hash-key begins or ends with a space or a line break, which would change every hash: remove it")
	case len(secret) < minKeyBytes:
		return nil, fmt.Errorf("hash-key has %d characters and must have at least %d: %s", len(secret), minKeyBytes, howToGiveKey)
	}
	const idBytes, cipherBytes = 4, 32
	// With a salt, no value's hash is any of these.
	derived, err := hkdf.Key(sha256.New, []byte(secret), []byte("tidemark"), "state/1", idBytes+cipherBytes)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived[idBytes:])
	if err != nil {
		return nil, err
	}
	sealer, err := cipher.NewGCMWithRandomNonce(block)
	return &Key{hex.EncodeToString(derived[:idBytes]), func() hash.Hash { return hmac.New(sha256.New, []byte(secret)) }, sealer}, err
}

// ID tells keys apart without revealing them. That of nil is empty.
func (k *Key) ID() string {
	if k == nil {
		return ""
	}
	return k.id
}

func (k *Key) String() string { return k.ID() }

// Seal encrypts what capture must store for itself and may hold clear values.
func (k *Key) Seal(bare []byte) []byte { return k.sealer.Seal(nil, nil, bare, nil) }

// Open returns false for what another key sealed, and for all if k is nil.
func (k *Key) Open(sealed []byte) (opened []byte, ok bool) {
	if k == nil {
		return nil, false
	}
	opened, err := k.sealer.Open(nil, nil, sealed, nil)
	return opened, err == nil
}
