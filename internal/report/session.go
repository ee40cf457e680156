package report

import "time"

// A Login is what a browser sends to begin a session.
type Login struct {
	User     string `json:"user"`
	Password string `json:"password"`
}

// A Session says who is asking, and what they may do.
type Session struct {
	User     string `json:"user,omitempty"` // User is empty while there is no password file.
	Role     string `json:"role"`           // Role is "admin" or "observer".
	Confined bool   `json:"confined"`       // A confined user sees only some devices, and nothing of the gateway.

	// May lists the routes that are open to the user, such as "POST /api/v1/devices/{id}/kick".
	May []string `json:"may"`

	// These two are set only if the request came with a session's cookie.
	CSRFToken string    `json:"csrfToken,omitempty"`
	Expires   time.Time `json:"expires,omitzero"`
}
