package accounts

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/argon2"
)

// A hash that costs more than these is refused when the file is loaded, since
// anyone who can connect can make the gateway compute it.
const (
	maxIterations = 1_000_000
	maxMemoryKiB  = 128 << 10 // also the budget of all hashes running at once
	maxPasses     = 10
	maxLanes      = 4
)

const (
	// newIterations weighs a stolen file against a power cut, after which one
	// small board checks every device's password at once.
	newIterations = 10_000
	// newSaltSize is the only size that Mosquitto 2.0 accepts.
	newSaltSize = 12

	minSaltSize, maxSaltSize = 8, 64
	minArgonKeySize          = 16
)

type scheme uint8

const (
	saltedSHA512 scheme = iota // $6$salt$key
	pbkdf2SHA512               // $7$iterations$salt$key
	argon2id                   // $argon2id$v=19$m=KiB,t=passes,p=lanes$salt$key
)

// A hashID tells one stored hash from every other.
type hashID [sha256.Size]byte

type hash struct {
	id        hashID
	salt, key []byte
	rounds    uint32 // iterations or passes
	memoryKiB uint32 // zero unless the scheme is argon2id
	lanes     uint8
	scheme    scheme
}

var errDamaged = errors.New(`the hash is cut short or damaged; set the password again with "rollcall passwd"`)

func parseHash(encoded string) (hash, error) {
	h := hash{id: sha256.Sum256([]byte(encoded))}
	if encoded == "" {
		return h, errors.New(`the user has no password; set one with "rollcall passwd"`)
	}
	fields := strings.SplitN(encoded, "$", 7)
	if fields[0] != "" || len(fields) < 3 {
		return h, errors.New(`the password is in plain text; set it with "rollcall passwd", ` +
			`or hash a file that is all plain text with "mosquitto_passwd -U"`)
	}
	var err error
	switch name := fields[1]; {
	case name == "6" && len(fields) == 4:
		h.scheme = saltedSHA512
	case name == "7" && len(fields) == 5:
		h.scheme = pbkdf2SHA512
		h.rounds, err = parseCost("the iteration count", "", fields[2], 1, maxIterations)
	case name == "argon2id" && len(fields) == 6:
		h.scheme = argon2id
		err = h.parseArgonCosts(fields[2], fields[3])
	case name == "6" || name == "7" || name == "argon2id":
		err = errDamaged
	default:
		err = errors.New(`unknown kind of hash; only Mosquitto's $6$, $7$ and $argon2id$ are read, so set the password with "rollcall passwd"`)
	}
	if err == nil {
		err = h.parseSaltAndKey(fields[len(fields)-2], fields[len(fields)-1])
	}
	return h, err
}

func (h *hash) parseArgonCosts(version, list string) error {
	if version != "v=19" {
		return errors.New("only version 19 of argon2id is read")
	}
	costs := strings.SplitN(list, ",", 4)
	if len(costs) != 3 {
		return errDamaged
	}
	lanes, err := parseCost("argon2id's parallelism (p)", "p=", costs[2], 1, maxLanes)
	if err != nil {
		return err
	}
	h.lanes = uint8(lanes)
	h.rounds, err = parseCost("argon2id's passes (t)", "t=", costs[1], 1, maxPasses)
	if err != nil {
		return err
	}
	h.memoryKiB, err = parseCost("argon2id's memory in KiB (m)", "m=", costs[0], 8*lanes, maxMemoryKiB)
	return err
}

func parseCost(what, prefix, field string, least, most uint32) (uint32, error) {
	digits, ok := strings.CutPrefix(field, prefix)
	n, err := strconv.ParseUint(digits, 10, 32)
	switch {
	case !ok || errors.Is(err, strconv.ErrSyntax):
		return 0, errDamaged
	case err != nil || uint32(n) < least || uint32(n) > most:
		return 0, fmt.Errorf(`%s must be %d to %d; set the password again with "rollcall passwd"`, what, least, most)
	}
	return uint32(n), nil
}

func (h *hash) parseSaltAndKey(salt, key string) error {
	var saltErr, keyErr error
	// Mosquitto pads its own base64; the argon2 library does not.
	h.salt, saltErr = base64.RawStdEncoding.DecodeString(strings.TrimRight(salt, "="))
	h.key, keyErr = base64.RawStdEncoding.DecodeString(strings.TrimRight(key, "="))
	minKeySize := sha512.Size
	if h.scheme == argon2id {
		minKeySize = minArgonKeySize
	}
	switch {
	case h.scheme == saltedSHA512 && strings.Contains(salt+key, "."):
		return errors.New(`this is the $6$ of crypt(3), not Mosquitto's; set the password with "rollcall passwd"`)
	case saltErr != nil || len(h.salt) < minSaltSize || len(h.salt) > maxSaltSize,
		keyErr != nil || len(h.key) < minKeySize || len(h.key) > sha512.Size:
		return errDamaged
	}
	return nil
}

func (h *hash) matches(password []byte) bool {
	key, err := h.derive(password)
	return err == nil && subtle.ConstantTimeCompare(key, h.key) == 1
}

func (h *hash) derive(password []byte) ([]byte, error) {
	switch h.scheme {
	case saltedSHA512:
		sum := sha512.Sum512(slices.Concat(password, h.salt))
		return sum[:], nil
	case pbkdf2SHA512:
		return pbkdf2.Key(sha512.New, string(password), h.salt, int(h.rounds), sha512.Size)
	}
	return argon2.IDKey(password, h.salt, h.rounds, h.memoryKiB, h.lanes, uint32(len(h.key))), nil
}

// encodeNew hashes password with a fresh salt, in the $7$ form.
func encodeNew(password []byte) (string, error) {
	h := hash{scheme: pbkdf2SHA512, rounds: newIterations, salt: make([]byte, newSaltSize)}
	rand.Read(h.salt)
	key, err := h.derive(password)
	if err != nil {
		return "", fmt.Errorf("hash the password: %w", err)
	}
	text := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("$7$%d$%s$%s", h.rounds, text(h.salt), text(key)), nil
}
