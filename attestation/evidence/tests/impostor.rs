//! A server that shows a public key, with or without the private one.

#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use ravelin_evidence::handshake::PROTOCOL;
use ravelin_evidence::{Identity, tls};
use ring::signature::Ed25519KeyPair;
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::sign::{CertifiedKey, Signer, SigningKey};
use rustls::{CertificateError, Error, ServerConnection, SignatureAlgorithm, SignatureScheme};

const SERVICE: Seed = Seed([2; 32]);

#[derive(Clone, Copy, Debug)]
struct Seed([u8; 32]);

impl SigningKey for Seed {
    fn choose_scheme(&self, _: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        Some(Box::new(*self))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ED25519
    }
}

impl Signer for Seed {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let key = Ed25519KeyPair::from_seed_unchecked(&self.0).unwrap();
        Ok(key.sign(message).as_ref().into())
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ED25519
    }
}

/// What a client makes of a server that shows the service's key, and signs with `signer`.
fn meet(signer: Seed) -> Result<(), Error> {
    let service = Identity::from_seed(&SERVICE.0).unwrap();
    let key = service.public();
    let shown = hex::decode(format!("302a300506032b6570032100{key}")).unwrap();
    let certified = CertifiedKey::new(vec![shown.into()], Arc::new(signer));
    let mut config = Arc::unwrap_or_clone(tls::server(&service, PROTOCOL, |_| true).unwrap());
    config.cert_resolver = Arc::new(AlwaysResolvesServerRawPublicKeys::new(certified.into()));
    let mut server = ServerConnection::new(config.into()).unwrap();
    let instance = Identity::generate().unwrap();
    let mut client = tls::client(&instance, PROTOCOL, move |it| *it == key).unwrap();

    let (mut hello, mut answer) = (Vec::new(), Vec::new());
    client.write_tls(&mut hello).unwrap();
    server.read_tls(&mut hello.as_slice()).unwrap();
    server.process_new_packets().unwrap();
    server.write_tls(&mut answer).unwrap();
    client.read_tls(&mut answer.as_slice()).unwrap();
    client.process_new_packets()?;
    assert_eq!(tls::peer(&client).unwrap(), key);
    Ok(())
}

#[test]
fn showing_a_key_is_not_proving_it() {
    assert_eq!(meet(SERVICE), Ok(()));
    let refused = Err(CertificateError::BadSignature.into());
    assert_eq!(meet(Seed([3; 32])), refused);
}
