//! A service that uses each kind of socket.

use std::net::SocketAddr;
use std::time::Duration;

use ravelin::runtime::Compiled;
use ravelin_endpoint::{
    Endpoint, Result, Settings, TcpListener, TcpStream, UdpSocket, call, sleep, spawn, timeout,
};
use serde::Deserialize;

use crate::rig;
use crate::traffic::{V4, V6};

/// Over TCP and UDP. A datagram can also make the service [`DIAL`] or [`CALL`] its sender.
pub(super) const ECHO: u16 = 7;
pub(super) const MESSAGES: u16 = 8;
pub(super) const TALK: u16 = 9;
pub(super) const DIAL: &[u8] = b"d";
pub(super) const CALL: &[u8] = b"c";
/// The peer's ports for those.
pub(super) const DIALLED: u16 = 20;
pub(super) const CALLED: u16 = 21;
/// The tasks that never end: one for each port.
pub(super) const TASKS: u64 = 4;
pub(super) const MTU: usize = 1280;

#[derive(Deserialize)]
struct Keys {
    endpoint: Settings,
}

pub(super) fn compile(connections: usize, buffer: usize) -> Compiled {
    let toml = format!(
        "[[port]]\nnext_hop = '02:00:00:00:00:09'\n[endpoint]\naddresses = ['{}', '{}']\n\
         connections = {connections}\nbuffer = {buffer}\ntasks = 24\nudp_sockets = 1\nmtu = {MTU}",
        V4[1], V6[1]
    );
    rig::configured(&toml, |keys: &Keys| Endpoint::new(&keys.endpoint, serve()))
}

/// Whether each byte is one more than the last, as in every stream but those of messages.
pub(super) fn counts_up(bytes: &[u8]) -> bool {
    bytes.windows(2).all(|it| it[1] == it[0].wrapping_add(1))
}

async fn serve() -> Result<()> {
    spawn(TcpListener::bind(ECHO)?.serve(echo))?;
    spawn(TcpListener::bind(MESSAGES)?.serve(repeat_messages))?;
    spawn(TcpListener::bind(TALK)?.serve(talk))?;
    let (socket, mut buffer) = (UdpSocket::bind(ECHO)?, [0; 2000]);
    loop {
        let (length, sender) = socket.recv_from(&mut buffer).await?;
        _ = match &buffer[..length] {
            DIAL => spawn(dial((sender.address().ip(), DIALLED).into())),
            CALL => spawn(ask((sender.address().ip(), CALLED).into())),
            data => socket.reply(data, &sender).await,
        };
    }
}

async fn echo(stream: TcpStream) -> Result<()> {
    let (mut buffer, mut last) = ([0; 700], None);
    loop {
        let length = stream.read(&mut buffer).await?;
        if length == 0 {
            return Ok(());
        }
        for &byte in &buffer[..length] {
            let before = last.replace(byte);
            assert!(before.is_none_or(|it| it == byte.wrapping_sub(1)));
        }
        stream.write_all(&buffer[..length]).await?;
    }
}

async fn repeat_messages(stream: TcpStream) -> Result<()> {
    while let Some(message) = stream.receive::<(u64, String)>().await? {
        stream.send(&message).await?;
    }
    Ok(())
}

/// Closes first, and lets the peer's window fill.
async fn talk(stream: TcpStream) -> Result<()> {
    let data = Vec::from_iter((0..=u8::MAX).cycle().take(3000));
    stream.write_all(&data).await?;
    stream.shutdown();
    sleep(Duration::from_secs(20)).await;
    echo(stream).await
}

async fn dial(peer: SocketAddr) -> Result<()> {
    echo(TcpStream::connect(peer).await?).await
}

async fn ask(peer: SocketAddr) -> Result<()> {
    let reply = timeout(Duration::from_secs(60), call::<String>(peer, &"a"));
    reply.await.map(drop)
}
