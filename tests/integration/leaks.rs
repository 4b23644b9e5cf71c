//! Secrets and old values stay out of sight.
